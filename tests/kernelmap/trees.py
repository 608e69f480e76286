"""Small source trees, and maps of them."""

from textwrap import dedent

from oopswatch.kernelmap.build import Tree, build


def write_tree(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(dedent(text))
    return root


def write_map(path, *trees):
    """Index each {path: text} as a tree of its own."""
    roots = [write_tree(path.with_name(f"{path.stem}-{n}"), tree) for n, tree in enumerate(trees)]
    path.write_bytes(build([Tree.find(root) for root in roots]).content)
    return path


def function(name, *callees, qualifiers="int"):
    body = "".join(f"\t{callee}(0);\n" for callee in callees)
    return f"{qualifiers} {name}(int n)\n{{\n{body}\tn++;\n}}\n"
