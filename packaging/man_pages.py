"""man_pages.py BUILD: fills the templates in man/ with what the built tools say of themselves."""
import json
import re
import subprocess
import sys
from pathlib import Path

TEMPLATES = Path(__file__).resolve().parent / "man"
OTHER_NAMES = {"mpiexec.1": ["mpirun", "mpiexec.hydra", "mpirun_rsh", "mpiname"],
               "mpicc.1": ["mpicxx", "mpic++", "mpiCC", "mpifort", "mpif90", "mpif77"]}


def escaped(text: str) -> str:
    return "\\&" + text.strip().replace("\\", "\\e").replace("-", "\\-").replace("`", "\\(ga")


def entry(term: str, meaning: str) -> str:
    return f".TP\n\\fB{escaped(term)}\\fR\n{escaped(meaning)}"


def help_as_roff(text: str) -> str:
    """A line that is indented by two is a term and its meaning, which deeper lines continue."""
    lines = []
    for line in filter(str.strip, text.splitlines()):
        if term := re.fullmatch(r"  (\S.*?)(?:  +(.*))?", line):
            lines.append(entry(term[1], term[2] or ""))
        elif line.startswith(" "):
            lines.append(".br\n" + escaped(line))
        else:
            lines.append(".PP\n" + escaped(line))
    return "\n".join(lines)


def in_one_column(text: str) -> str:
    """Later versions of CLI11 give short and long options a column each."""
    return re.sub(r"^(?:  (-\w,) +| {10})(?=--)", r"  \1", text, flags=re.M)


def main() -> None:
    build = Path(sys.argv[1])

    def ask(tool: str, *words: str) -> str:
        return subprocess.check_output([str(build / "bin" / tool), *words], env={"LC_ALL": "C"}, text=True,
                                       stdin=subprocess.DEVNULL)

    subcommands = re.findall(r"^  (\w+) ", ask("weft", "--help").lower().partition("subcommands:")[2], re.M)
    settings = json.loads(ask("weft", "info", "--json"))["settings"]
    fillings = {
        "VERSION": ask("mpiname", "-v").strip(),
        "OPTIONS": help_as_roff(ask("mpiexec", "--help").partition("\n")[2]),
        "SUBCOMMANDS": "\n".join(f'.SS "weft {name}"\n{help_as_roff(in_one_column(ask("weft", name, "--help")))}'
                                 for name in subcommands),
        "SETTINGS": "\n".join(entry(f"{row['name']}={row['default']}", row["help"]) for row in settings),
    }
    folder = build / "share/man/man1"
    folder.mkdir(parents=True, exist_ok=True)
    for template in TEMPLATES.glob("*.in"):
        page = folder / template.stem
        page.write_text(re.sub(r"@([A-Z]+)@", lambda name: fillings[name[1]], template.read_text()))
        for name in OTHER_NAMES.get(page.name, []):
            (folder / f"{name}.1").unlink(missing_ok=True)
            (folder / f"{name}.1").symlink_to(page.name)


if __name__ == "__main__":
    main()
