"""A MinIO server on loopback with one bucket, and an independent S3 client for it."""

from contextlib import contextmanager, suppress
from types import SimpleNamespace

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.servers import eventually, free_port, program, serving

KEY_ID, SECRET = "minio-test-key", "minio-test/secret+key"


@contextmanager
def minio(folder):
    port = free_port()
    (folder / "data" / "shop").mkdir(parents=True)
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    client = S3Store(
        "shop",
        endpoint=f"http://127.0.0.1:{port}",
        access_key_id=KEY_ID,
        secret_access_key=SECRET,
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )

    def ready():
        with suppress(BaseError):
            return obstore.put(client, "ready", b"")

    with serving(command, port, folder / "minio.log", env=environment):
        eventually(ready)
        yield SimpleNamespace(port=port, client=client)
