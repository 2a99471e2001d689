"""The control plane: a Django project whose apps are layered, each importing only those below it."""
