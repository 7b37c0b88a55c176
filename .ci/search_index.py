"""Put the place that defines a word first in the site's search.

Quarto ranks a match in a title or a heading above one in the text, and a short field above a long
one. So each parameter, attribute and method gets an entry of its own, with its name as the title.
"""

import json


def entry(name, address, text):
    href = address.lstrip("/").replace(".qmd", ".html")
    return {"objectID": href, "href": href, "title": name, "section": "", "text": text}


def improve_index(path, definitions):
    entries = json.loads(path.read_text(encoding="utf-8"))
    entries += [entry(name, *definition) for name, definition in definitions.items()]
    path.write_text(json.dumps(entries, ensure_ascii=False), encoding="utf-8")
