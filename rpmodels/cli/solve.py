from typing import Any

import click

import rpmodels as rp
from rpmodels.cli.common import Instance, Output, with_instance, with_output, with_solver


@click.command("solve")
@with_instance
@with_solver
@with_output(plot=True)
def command(instance: Instance, solving: dict[str, Any], output: Output) -> None:
    """Find an optimal policy and its values."""
    with output.working(*instance.files):
        result = rp.solve(instance.read(), **solving)
    output.deliver(result)
