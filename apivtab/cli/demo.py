"""`apivtab demo`"""

import time

import click

from apivtab.cli import terminal
from apivtab.demo import running


@click.command("demo")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port to listen on. Default: a free one.")
def command(port: int) -> None:
    """Serve the demo exchange-rate API on 127.0.0.1 until Ctrl-C, and print its address.

    It holds the European Central Bank's reference rates of 2020 and 2021. Point the exchangerates profile at it from
    any client, with the BaseURL option.

    \b
    Example:
      apivtab demo --port 8765 &
      apivtab shell -p exchangerates -o BaseURL=http://127.0.0.1:8765
    """
    with running(port) as address:
        terminal.say(address)
        terminal.note(
            f'Ctrl-C stops it. Try: apivtab query -p exchangerates -o BaseURL={address} "SELECT * FROM rates"'
        )
        while True:
            time.sleep(3600)
