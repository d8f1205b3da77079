"""The physics of CPMG echo trains, and the tissues that make them."""
