import typer

from fairnessbench.cli.audit import lm_debias, lm_generate, lm_measure, lm_prepare

app = typer.Typer(no_args_is_help=True, help="Measure and reduce social bias in a language model.")
app.command("measure")(lm_measure.measure)
app.command("generate")(lm_generate.generate)
app.command("debias")(lm_debias.debias)
app.add_typer(lm_prepare.app, name="prepare")
