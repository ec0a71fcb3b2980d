import subprocess

import pytest


@pytest.fixture
def compile_latex(tmp_path, program):
    """A function that compiles a document's body with pdflatex, and returns the log."""

    def compile_body(body, packages="booktabs"):
        preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
        (tmp_path / "tables.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}")
        command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "tables.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert process.returncode == 0, process.stdout
        return process.stdout

    return compile_body
