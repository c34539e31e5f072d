import click

from sdfgtool.backends.interface import compiling_backend
from sdfgtool.cli.common import backend_option, file_argument, output_option, read_program, write_code
from sdfgtool.formats import files


@click.command()
@file_argument
@backend_option
@output_option
@click.option("--after", metavar="PASS", help="Print the program after this pass of the back end, in the text form.")
def codegen(file: str, backend: str, output: str, after: str | None) -> None:
    """Print the source code, as one file that needs no other.

    \b
      sdfgtool codegen in.sdfg -o kernel.cpp
      sdfgtool codegen in.sdfg --after vectorize
    """
    target, program = compiling_backend(backend), read_program(file)
    if after is None:
        write_code(output, target.generate(program).source, "c++")
    else:
        write_code(output, files.write(target.lower(program, after), "text").decode(), "python")
