import click


@click.command()
@click.option("--port", default=8600, show_default=True, type=click.IntRange(1, 65535))
def demo(port: int) -> None:
    """Try everything on a sample shop, apart from any real installation."""
    from reach_admin.cli.demo.running import run

    run(port)


COMMANDS = [demo]
