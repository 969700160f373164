"""Long text files from a seed, mostly regular, with a few odd cells and lines far down."""

import numpy as np

ODD_CELLS = [
    *("", " ", "007", "-01.5", "00.5", "-0", "-0.0", "+5", "+.5", "5.", ".5", "-", ".", "1.10"),
    *("12E3", "1e-05", "1e0005", "1e999", "1e-400", "1e", "1d5", "0x1p3", "1_0", "inf", "nan"),
    *("NA", "True", "1.250", "1,250", "1,5", "1.5", "1 200", "1'200", "1,200.5", "1.200,5"),
    *(
        "\u22123",
        " 4 ",
        "\t4",
        "4\u2003",
        "\u00a0",
        "\ufeff1",
        "٣",
        "e\u0301",
        "'=1",
        "'a",
        "Total",
    ),
    *("9007199254740991", "9007199254740992", "9" * 30, "1" * 70, "0." + "1" * 400, "1.2.3"),
    *("0.1234567890123450", "1.00000000000000011102230246251565404236316680908203126", "- 5"),
    *('a"b', '"', "a,b;c|d", "two\nlines", "x" * 100, "1\x1c", "1\x00", "1\r2"),
]
COLUMNS = [
    lambda x: repr(x),
    lambda x: repr(abs(x)),
    lambda x: f"{x:.18e}",
    lambda x: f"{abs(x):.15f}",
    lambda x: f"{x * 1e9:.4f}",
    lambda x: f"{x:.2f}",
    lambda x: f"{abs(x):.2f}",
    lambda x: f"{1 + abs(x):.3f}",
    lambda x: f"{x / 1000:.3g}",
    lambda x: f"{x * 1e4:,.1f}",
    lambda x: str(int(x * 3)),
    lambda x: str(int(abs(x) * 1e5)),
    lambda x: str(int(x * 1e15)),
    lambda x: ["north", "Zürich", "far east, upper", "NA"][int(x * 100) % 4],
    lambda x: f"id{int(x * 1e6)}",
    lambda x: "",
]


def long_file(seed):
    """Its content, and the options to read it with."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    height, width = int(rng.integers(410, 480)), int(rng.integers(1, 6))
    separator, has_commas = pick(
        (",", False), (",", False), (";", True), (pick(*"\t;,|"), pick(0, 1))
    )
    columns, quoting = [], pick("needed", "needed", "text", "text", "all")
    for position in range(width):
        cells = list(map(pick(*COLUMNS), rng.standard_normal(height).tolist()))
        if has_commas and rng.random() < 0.95:
            cells = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
        for row in rng.integers(height, size=pick(0, 0, 1, 30)):
            cells[row] = ""
        for row in rng.integers(height, size=pick(0, 1, 1, 2)):
            cells[row] = pick(*ODD_CELLS)
        columns.append([pick(f"c{position}", f"c{position}", f"é {position}", ""), *cells])

    def saved(cell):
        is_text = quoting == "all" or (quoting == "text" and cell[:1].isalpha())
        is_needed = any(sign in cell for sign in (separator, "\n", '"')) and rng.random() < 0.999
        return '"' + cell.replace('"', '""') + '"' if is_text or is_needed else cell

    between = separator + pick(*[""] * 9, " ")
    lines = [between.join(map(saved, row)) for row in zip(*columns, strict=True)]
    for row in rng.integers(height + 2, size=pick(0, 0, 0, 1, 2)):
        empty = separator * (width - 1)
        lines.insert(row, pick("", "  ", empty, '""' + empty, "\u3000" + empty, "1", 'a"' + empty))
    ending = pick("\n", "\r\n")
    lines = pick([], [], [], ["Title", ""], [f"sep={separator}"]) + lines
    content = ending.join(lines) + pick("", ending, ending * 3)
    encoding = pick("utf-8", "utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252")
    options = pick({}, {}, {}, {}, {"decimal": "."}, {"decimal": ","}, {"text": ["c0"]})
    if encoding in ("utf-16", "cp1252") and rng.random() < 0.8:
        options["encoding"] = encoding
    return content.encode(encoding, "replace"), options
