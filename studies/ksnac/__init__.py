"""Does K-SNAC follow robustness, and not the size of the test set?"""
