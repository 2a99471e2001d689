"""nginx as a reverse proxy that ends TLS."""

from contextlib import contextmanager

from tests.support.servers import program, serving


@contextmanager
def nginx(folder, port, sites):
    """`sites` is what a file in conf.d would hold."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; error_log stderr;
        events {{}}
        http {{
            access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            {sites}
        }}"""
    )
    command = [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with serving(command, port, folder / "nginx.log"):
        yield


def reverse_proxy(folder, port, identity, locations):
    site = f"""server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {identity.certificate}; ssl_certificate_key {identity.key};
        {locations}
        location / {{ return 404; }}
    }}"""
    return nginx(folder, port, site)
