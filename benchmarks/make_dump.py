"""A big MediaWiki dump from a small one: python benchmarks/make_dump.py SAMPLE.bz2 OUT.xml MEGABYTES

The sample's pages are repeated under new titles. Few of its links lead to its own pages, whereas most do in a real
dump; so nine links in ten get a target among the new pages, a few of which are far more popular than the rest.
A link keeps the text that it shows. OUT.xml.bz2 is written too.
"""

import bz2
import random
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LINK = re.compile(r"\[\[([^\[\]|:#\n]+)(\||(?=\]\]))")
STREAM_BYTES = 32 << 20


def pages(sample: Path, megabytes: int) -> Iterator[str]:
    """The dump's header, and then each page."""
    xml, rng = bz2.decompress(sample.read_bytes()).decode(), random.Random(1)
    originals = re.findall(r"  <page>.*?</page>\n", xml, re.DOTALL)
    titles = [re.search(r"<title>(.*?)</title>", page)[1] for page in originals]
    articles = [title for title, page in zip(titles, originals, strict=True) if "<redirect" not in page]
    copies = -(-megabytes * 10**6 // len(xml.encode()))
    names = [f"{title} {copy}" for copy in range(copies) for title in titles]
    rng.shuffle(names)

    def relink(link: re.Match) -> str:
        if rng.random() < 0.1:
            return link[0]
        return f"[[{names[int(len(names) * rng.random() ** 3)]}|{'' if link[2] else link[1]}"

    yield xml[: xml.index("  <page>")]
    for number in range(copies * len(originals)):
        copy, page = number // len(originals), originals[number % len(originals)]
        page = page.replace("</title>", f" {copy}</title>", 1)
        page = re.sub(r"<id>\d+", f"<id>{number + 1}", page, count=1)
        if "<redirect" in page:
            target = f"{rng.choice(articles)} {copy}"
            page = re.sub(r'(<redirect title="|\[\[)[^"\]]*', lambda found: found[1] + target, page)  # noqa: B023
        yield page if "<redirect" in page else LINK.sub(relink, page)


def make_dump(sample: Path, out: Path, megabytes: int) -> None:
    with out.open("w", encoding="utf-8") as file:
        file.writelines([*pages(sample, megabytes), "</mediawiki>\n"])
    with out.open("rb") as plain, Path(f"{out}.bz2").open("wb") as packed, ThreadPoolExecutor(2) as pool:
        packed.writelines(pool.map(bz2.compress, iter(lambda: plain.read(STREAM_BYTES), b"")))


if __name__ == "__main__":
    make_dump(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
