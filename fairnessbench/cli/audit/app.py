import typer

from fairnessbench.cli.audit import metrics
from fairnessbench.cli.audit.scan import scan

app = typer.Typer(no_args_is_help=True, help="Audit any classifier.")
app.command("metrics")(metrics.metrics)
app.command()(scan)
