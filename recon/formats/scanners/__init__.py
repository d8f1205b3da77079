"""Images as MRI scanners and their converters write them. Each reader gives a `Stack` of the kind "nifti"."""
