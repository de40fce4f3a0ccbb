import csv

from markdown_it import MarkdownIt

from seqrec_jax.text_tables import Table, as_csv

TEXTS = ["<b>x</b>", "a|b", "*a* _b_ `c`", "[x](y)", "a\\", "&amp;", "a_b", "<0.001"]


def test_markdown_renders_as_the_html_table_does():
    table = Table(["id", "n"], [[text, "1"] for text in TEXTS])
    rendered = MarkdownIt().enable("table").render(table.markdown())
    for cell in ("&lt;b&gt;x&lt;/b&gt;", *TEXTS[1:5], "&amp;amp;", "a_b", "&lt;0.001"):
        assert f"<td>{cell}</td>" in rendered and f"<td>{cell}</td>" in table.html()


def test_latex_gets_no_command_from_a_cell():
    table = Table(["id"], [["[1]\\input{x}\n50% & $_#^~"]], "two\n\\lines", {(0, 0)})
    comment, *_, row, _, _ = table.latex().splitlines()
    assert comment == "% two \\lines"
    assert row == (
        r"\textbf{{[}1{]}\textbackslash{}input\{x\} 50\% \& \$\_\#"
        r"\textasciicircum{}\textasciitilde{}} \\"
    )


def test_a_spreadsheet_gets_no_formula_and_keeps_numbers():
    texts = ["=SUM(A1)", "+1", "-x", "@a", "\t=1"]
    rows = [{"id": text, "n": -0.5} for text in (*texts, 'a,"b"\r=1')]
    _, *found = csv.reader(as_csv(rows).splitlines(keepends=True))
    assert found == [[x, "-0.5"] for x in (*(f"'{t}" for t in texts), 'a,"b"\r=1')]
