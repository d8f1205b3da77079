"""`auto` at effort `live`: a picture from each frame as it arrives, by a few matrix products and two cheap filters."""
