"""Files under a local folder or in an S3 bucket."""

from connectors.file.driver import FileDriver

__all__ = ["FileDriver"]
