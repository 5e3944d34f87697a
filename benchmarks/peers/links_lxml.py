"""A site's links with lxml and urljoin: python links_lxml.py FOLDER OUT.tsv PROCESSES"""

import multiprocessing
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urljoin

import lxml.html

FOLDER = Path(sys.argv[1])


def links(file):
    page, root = f"/{file.relative_to(FOLDER)}", lxml.html.parse(file).getroot()
    references = [] if root is None else root.xpath("//a/@href")
    targets = Counter(urljoin(page, reference).partition("#")[0] for reference in references)
    return "".join(f"{page}\t{target}\t{count}\n" for target, count in targets.items() if target != page)


if __name__ == "__main__":
    files, processes = sorted(FOLDER.rglob("*.html")), int(sys.argv[3])
    with Path(sys.argv[2]).open("w", encoding="utf-8") as out:
        out.writelines(map(links, files) if processes == 1 else multiprocessing.Pool(processes).imap(links, files, 64))
