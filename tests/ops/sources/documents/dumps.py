"""Writing small MediaWiki dumps."""

from xml.sax.saxutils import escape, quoteattr

AS_WRITTEN = {"sources.input.redirects": "keep", "transform.dangling": "create"}


def dump(pages, language="en", case="first-letter", namespaces=None):
    """`pages` is {title: wikitext}, where a text like "->Title" makes a redirect."""
    listed = "".join(f'<namespace key="{key}">{name}</namespace>' for key, name in (namespaces or {6: "File"}).items())
    xml = [
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" xml:lang="{language}">\n<siteinfo>'
        f"<dbname>{language}wiki</dbname><case>{case}</case><namespaces>{listed}</namespaces></siteinfo>\n"
    ]
    for number, (title, text) in enumerate(pages.items(), 1):
        redirect = f"<redirect title={quoteattr(text[2:])} />" if text.startswith("->") else ""
        text = f"#REDIRECT [[{text[2:]}]]" if redirect else text
        xml.append(
            f"  <page>\n<title>{escape(title)}</title><ns>0</ns><id>{number}</id>{redirect}\n"
            f'<revision><id>9{number}</id><text xml:space="preserve">{escape(text)}</text></revision></page>\n'
        )
    return "".join([*xml, "</mediawiki>\n"])
