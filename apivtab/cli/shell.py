"""`apivtab shell`"""

import click

from apivtab.cli import common
from apivtab.cli.prompt import Prompt


@click.command("shell")
@common.profile_options
@common.demo_option
@common.database_options
@common.verbose_option
def command(
    profiles: tuple[str, ...],
    options: tuple[str, ...],
    demo: bool,
    database: str | None,
    trust_database: bool,
    verbose: bool,
) -> None:
    """Run SQL at a prompt, with history and Tab completion.

    End a statement with a semicolon. Ctrl-C stops it, and Ctrl-D leaves. .tables, .schema TABLE and .explain SQL
    describe the API's tables, and .help lists the other dot commands. Given a script on stdin, the shell runs all of
    it, and exits non-zero if any part failed.

    \b
    Examples:
      apivtab shell --demo
      apivtab shell -p fx=exchangerates -p web=generic -o fx.base=USD
      apivtab shell -p exchangerates --db shop.db < report.sql
    """
    with common.connected(
        profiles, options, database=database, trust_database=trust_database, demo=demo, verbose=verbose
    ) as connection:
        prompt = Prompt(connection)
        prompt.run()
    if prompt.failed and not prompt.interactive:
        raise click.exceptions.Exit(1)
