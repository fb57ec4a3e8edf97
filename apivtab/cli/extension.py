"""`apivtab extension`"""

import os

import click

from apivtab.sqlite.extension.library import loadable_path


@click.command("extension")
def command() -> None:
    """Print the path of the SQLite extension, which gives live API tables to any client that can load one.

    \b
    Example:
      sqlite3 -cmd ".load '$(apivtab extension)'"
      sqlite> SELECT apivtab_attach('exchangerates', 'symbols=USD,GBP');
      sqlite> SELECT * FROM rates WHERE base = 'CHF';
    """
    click.echo(os.fsencode(loadable_path()))
