import typer

from fairnessbench.cli.audit.scan import scan

app = typer.Typer(no_args_is_help=True, help="Audit any classifier.")
app.command()(scan)
