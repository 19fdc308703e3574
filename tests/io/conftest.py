import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, exactly, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    """Write sheets of rows to a workbook. A cell such as "#DIV/0!" becomes a failed formula."""
    import xlsxwriter

    def save(*sheets):
        with xlsxwriter.Workbook(
            tmp_path / "book.xlsx", {"default_date_format": "yyyy-mm-dd"}
        ) as book:
            for rows in sheets:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    for column, cell in enumerate(row):
                        if str(cell).startswith("#"):
                            sheet.write_formula(number, column, "=1/0", None, cell)
                        else:
                            sheet.write(number, column, cell)
        return tmp_path / "book.xlsx"

    return save
