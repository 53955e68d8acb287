import typer

from fairnessbench.cli.audit import aiverify, metrics
from fairnessbench.cli.audit.scan import scan

app = typer.Typer(no_args_is_help=True, help="Audit any classifier.")
app.command("metrics")(metrics.metrics)
app.add_typer(aiverify.app, name="aiverify")
app.command()(scan)
