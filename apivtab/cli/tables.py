"""`apivtab tables`"""

import click

from apivtab.cli import common, describe, terminal
from apivtab.profile import bundled_names
from apivtab.script.suggestions import suggestion


@click.command("tables")
@click.argument("names", nargs=-1, metavar="[TABLE]...")
@common.profile_options
@common.demo_option
def command(names: tuple[str, ...], profiles: tuple[str, ...], options: tuple[str, ...], demo: bool) -> None:
    """List a profile's tables, with their columns, parameters and defaults. Sends nothing.

    Hidden columns are left out of SELECT *, and are the table's arguments, in the order shown. "sends" gives the
    comparisons that go into the request; all others are made after the fetch. With no -p, lists the bundled profiles.

    \b
    Examples:
      apivtab tables
      apivtab tables -p exchangerates
      apivtab tables -p exchangerates -o base=USD history
    """
    if not (profiles or demo or options or names):
        terminal.say("\n".join(bundled_names()))
        terminal.note("These profiles are bundled. `apivtab tables -p PROFILE` lists the tables of one.")
        return
    if not (profiles or demo):
        raise click.UsageError(f"Name a profile with -p, as in `apivtab tables -p {names[0] if names else 'PROFILE'}`.")
    with common.connected(profiles, options, demo=demo) as connection:
        known = {name.lower(): name for name in [*connection.tables, *connection.faults]}
        if unknown := [name for name in names if name.lower() not in known]:
            hint = suggestion(unknown[0], known.values())
            raise click.ClickException(
                f"there is no table {unknown[0]}.{hint} The API tables are: {', '.join(known.values())}."
            )
        wanted = [known[name.lower()] for name in names or known]
        working = [describe.table(name, connection.tables[name]) for name in wanted if name in connection.tables]
        faults = [f"{name} cannot be used: {connection.faults[name]}" for name in wanted if name in connection.faults]
    if working:
        terminal.say("\n\n".join(working))
    if faults and (names or not working):
        raise click.ClickException("\n".join(faults))
    for fault in faults:
        terminal.note(f"Warning: {fault}")
