import csv

from rich.console import Console

from gsst.metrics.tables import terminal_table, write_csv

ROWS = [
    {"variant": "frame", "seconds": 2.0, "psnr": 20.0, "lpips": 0.5, "contrast": 0.1, "ssim": None},
    {"variant": "voxel", "subject": 0.25, "sifid": 3.0},
]


def test_the_terminal_says_which_way_is_better_under_each_score():
    console = Console(width=100)
    with console.capture() as printed:
        console.print(terminal_table(ROWS))
    header, *_, last = printed.get().splitlines()
    assert last.split() == ["better", "higher", "lower", "neither", "higher", "lower"]
    assert last.index("higher") == header.index("psnr")


def test_a_csv_says_so_and_keeps_its_names_rows_and_numbers(tmp_path):
    write_csv(ROWS, tmp_path / "table.csv")
    assert list(csv.reader((tmp_path / "table.csv").read_text().splitlines())) == [
        [
            "variant",
            "seconds",
            "psnr",
            "lpips",
            "contrast",
            "subject",
            "sifid",
            "higher_is_better",
            "lower_is_better",
        ],
        ["frame", "2", "20", "0.5", "0.1", "", "", "psnr subject", "lpips sifid"],
        ["voxel", "", "", "", "", "0.25", "3", "", ""],
    ]
