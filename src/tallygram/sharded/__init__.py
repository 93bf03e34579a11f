"""Training and converting past memory: stages from files to files, run on threads or on Dask."""
