"""Can SNAC be predicted from the sizes alone, and moved at will?"""
