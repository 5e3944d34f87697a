"""Wiki links with wikitextparser on every core: python links_wikitextparser.py DUMP OUT.tsv

It writes the links as they stand: no rules for titles, no redirects, no graph.
"""

import bz2
import multiprocessing
import sys
from pathlib import Path

import wikitextparser
from lxml import etree


def articles(path):
    with (bz2.open if path.endswith(".bz2") else open)(path, "rb") as file:
        for _, page in etree.iterparse(file, tag="{*}page"):
            if page.findtext("{*}ns") == "0" and page.find("{*}redirect") is None:
                yield page.findtext("{*}title"), page.findtext("{*}revision/{*}text")
            page.clear()


def links(article):
    title, text = article
    return "".join(f"{title}\t{link.title}\n" for link in wikitextparser.parse(text).wikilinks)


if __name__ == "__main__":
    with multiprocessing.Pool() as pool, Path(sys.argv[2]).open("w", encoding="utf-8") as out:
        out.writelines(pool.imap_unordered(links, articles(sys.argv[1]), 16))
