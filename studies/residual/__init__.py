"""Does a shortcut lower the published generalization bound?"""
