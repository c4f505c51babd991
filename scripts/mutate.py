"""Plants small faults in the Python layer, one at a time, and lists those that no test notices. For Linux.

python -m scripts.mutate rotloss/assign.py -- tests/test_assign.py

A mutant makes an option dead, flips a condition, or drops one side of an `and`, `or`, `&` or `|`. The tests run once,
to learn which lines each reaches. Then each mutant is a fork of this process, which runs the tests that reach its line
until one fails or its time is up. scripts/survivors.toml explains the mutants that no test can notice; any other
survivor makes the exit status 1.
"""

import argparse
import ast
import contextlib
import copy
import gc
import importlib
import multiprocessing
import os
import pickle
import resource
import sys
import time
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parent.parent
SPARE_MEMORY = 3 * 2**30  # a mutant may drop the check that refuses a huge result
SPARE_SECONDS = 4  # beyond its time, after which a mutant counts as looping for ever

type Line = tuple[str, int]


class Mutant(NamedTuple):
    name: str  # with no line number, so that its explanation outlives other edits
    line: Line
    node: ast.AST
    replacement: ast.AST


class Trace(NamedTuple):
    """What one passing test did."""

    seconds: float
    lines: frozenset[Line]


def negated(node: ast.expr) -> ast.expr:
    """Of a truth, or of a tensor of them."""
    source = ast.unparse(node)
    return ast.parse(f"(lambda x: ~x if hasattr(x, 'dtype') else not x)({source})", mode="eval").body


def changes(node: ast.AST) -> Iterator[tuple[str, ast.AST, ast.AST]]:
    """Each change to this node or to a child: its description, the node that goes and the one that comes."""
    if isinstance(node, ast.FunctionDef):
        positional = reversed(list(zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)))
        for argument, default in [*positional, *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)]:
            if default is not None:
                first = node.body[1 if ast.get_docstring(node) else 0]
                reset = ast.parse(f"{argument.arg} = {ast.unparse(default)}").body
                yield f"dead {argument.arg}", first, ast.If(ast.Constant(True), [*reset, first], [])
    elif isinstance(node, ast.Compare):
        yield f"flip {ast.unparse(node)}", node, negated(node)
    elif isinstance(node, ast.If | ast.IfExp | ast.While) and not isinstance(node.test, ast.Compare):
        yield f"flip {ast.unparse(node.test)}", node.test, negated(node.test)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        yield f"flip {ast.unparse(node)}", node, node.operand
    elif isinstance(node, ast.BoolOp):
        for side in node.values:
            # The side stays in the code, unreached, so that a closure keeps its variables.
            neutral = ast.IfExp(ast.Constant(True), ast.Constant(isinstance(node.op, ast.And)), side)
            yield f"drop {ast.unparse(side)}", side, neutral
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        yield f"drop {ast.unparse(node.left)}", node, node.right
        yield f"drop {ast.unparse(node.right)}", node, node.left


def mutants(path: Path, tree: ast.Module) -> Iterator[Mutant]:
    seen: Counter[str] = Counter()

    def visit(node: ast.AST, function: str) -> Iterator[Mutant]:
        function = node.name if isinstance(node, ast.FunctionDef) else function
        for description, old, new in changes(node) if function else ():
            name = f"{path.relative_to(ROOT / 'rotloss')} {function}: {description}"
            seen[name] += 1
            line = str(path), old.lineno  # type: ignore[attr-defined]
            yield Mutant(name if seen[name] == 1 else f"{name} ({seen[name]})", line, old, new)
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and field not in ("annotation", "returns"):
                    yield from visit(child, function)

    return visit(tree, "")


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def plant(mutant: Mutant, tree: ast.Module, functions: list[FunctionType]) -> None:
    """Gives the file's functions, which have been imported, the mutant's code."""

    class Replace(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if node is not mutant.node:
                return self.generic_visit(node)
            new = copy.deepcopy(mutant.replacement)
            for part in ast.walk(new):
                ast.copy_location(part, node)
            return new

    Replace().visit(tree)
    module = compile(tree, mutant.line[0], "exec")
    codes = {(code.co_qualname, code.co_firstlineno): code for code in code_objects(module)}
    for function in functions:
        function.__code__ = codes[function.__code__.co_qualname, function.__code__.co_firstlineno]


def in_a_fork(work: Callable[[Connection], None]) -> tuple[list[Any], bool]:
    """What the work sent, and whether it ended by itself."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            work(theirs)
        except BaseException as error:
            theirs.send(error)
        os._exit(0)
    theirs.close()
    sent = []
    with contextlib.suppress(EOFError):
        while True:
            sent.append(ours.recv())
    ended = os.waitpid(child, 0)[1] == 0
    if sent and isinstance(sent[-1], BaseException):
        raise sent[-1]
    return sent, ended


def passes(test: pytest.Item) -> bool:
    return not any(report.failed for report in runtestprotocol(test, log=False))


class Mutation:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.tests: dict[str, pytest.Item] = {}
        self.traces: dict[str, Trace] = {}
        self.kills: defaultdict[str, Counter[str]] = defaultdict(Counter)  # for each file, by test
        self.survivors: list[str] = []
        self.count = 0

    def trace(self, names: list[str], connection: Connection) -> None:
        lines: set[Line] = set()

        def reached(code: CodeType, line: int) -> object:
            if code.co_filename.startswith(str(ROOT / "rotloss")):
                lines.add((code.co_filename, line))
            return sys.monitoring.DISABLE if code.co_filename.startswith(str(ROOT)) else None

        tool, events = sys.monitoring.COVERAGE_ID, sys.monitoring.events
        sys.monitoring.use_tool_id(tool, "mutate")
        sys.monitoring.register_callback(tool, events.LINE, reached)
        for function in library_functions():
            for code in code_objects(function.__code__):
                sys.monitoring.set_local_events(tool, code, events.LINE)
        for name in names:
            lines.clear()
            sys.monitoring.restart_events()
            clear_caches(self.caches)
            start = time.process_time()
            passed = passes(self.tests[name])  # those that need threads do not, in a fork
            connection.send((name, Trace(time.process_time() - start, frozenset(lines if passed else ()))))
        connection.send(list(sys.modules))

    def load_traces(self) -> None:
        """Traces the tests that the cache lacks. Then imports what they did, so that no fork has to."""
        cache: Path | None = self.args.cache
        modules: list[str] = []
        if cache and cache.exists():
            self.traces, modules = pickle.loads(cache.read_bytes())
        sent, _ = in_a_fork(lambda connection: self.trace([x for x in self.tests if x not in self.traces], connection))
        modules = list(dict.fromkeys(modules + sent.pop()))
        self.traces.update(sent)
        if cache:
            cache.write_bytes(pickle.dumps((self.traces, modules)))
        for module in modules:
            with contextlib.suppress(Exception):  # some are made at run time
                importlib.import_module(module)

    def ordered(self, line: Line) -> list[str]:
        """The tests that reach a line. First come those that have killed in its file; then a case of each test
        function in turn, the quickest first."""
        turns: Counter[str] = Counter()
        cost = {}
        for name in sorted(
            (x for x in self.tests if line in self.traces[x].lines), key=lambda x: self.traces[x].seconds
        ):
            function = name.partition("[")[0]
            turns[function] += 1
            seconds = self.traces[name].seconds + 0.005
            cost[name] = seconds * turns[function] / (1 + 10 * self.kills[line[0]][name])
        return sorted(cost, key=cost.__getitem__)

    def first_failure(self, names: list[str], prepare: Callable[[], None]) -> tuple[str | None, bool]:
        """Runs tests in a fork. Gives the first that fails, and False if the fork crashed or would not end."""

        def work(connection: Connection) -> None:
            in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_DATA, (in_use + SPARE_MEMORY,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (int(self.args.seconds) + SPARE_SECONDS,) * 2)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            prepare()
            for name in names:
                if time.process_time() > self.args.seconds:
                    return
                if not passes(self.tests[name]):
                    return connection.send(name)

        failed, ended = in_a_fork(work)
        return failed[0] if failed else None, ended

    def survives(self, mutant: Mutant, tree: ast.Module, functions: list[FunctionType]) -> bool:
        killer, ended = self.first_failure(self.ordered(mutant.line), lambda: plant(mutant, tree, functions))
        if killer is None:
            return ended
        is_new = not any(killer in kills for kills in self.kills.values())
        if is_new and self.first_failure([killer], lambda: None) != (None, True):  # it fails without the mutant too
            self.traces[killer] = Trace(0, frozenset())
            return self.survives(mutant, tree, functions)
        self.kills[mutant.line[0]][killer] += 1
        return False

    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Any:
        """Only the outcome. pytest's own report of a failure takes longer than most tests."""
        failed = call.excinfo is not None and not call.excinfo.errisinstance(pytest.skip.Exception)
        outcome: Any = "failed" if failed else "skipped" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.tests = {item.nodeid: item for item in session.items}
        self.caches = library_caches()
        self.load_traces()
        functions = library_functions()
        clear_caches(self.caches)
        gc.freeze()
        explained = explanations()
        for path in self.args.files:
            tree = ast.parse(path.read_text(encoding="utf-8"))
            own = [x for x in functions if x.__code__.co_filename == str(path)]
            for mutant in mutants(path, tree):
                if self.args.only and mutant.name not in self.args.only:
                    continue
                self.count += 1
                if mutant.name not in explained and self.survives(mutant, tree, own):
                    self.survivors.append(mutant.name)
                    print(mutant.name, flush=True)
        return True


def library_functions() -> list[FunctionType]:
    every = (x for x in gc.get_objects() if type(x) is FunctionType)
    return [x for x in every if x.__code__.co_filename.startswith(str(ROOT / "rotloss"))]


def library_caches() -> list[Any]:
    modules = [module for name, module in sys.modules.items() if name.startswith("rotloss._")]
    return [x for module in modules for x in vars(module).values() if hasattr(type(x), "cache_clear")]


def clear_caches(caches: list[Any]) -> None:
    """A result that is remembered would hide a mutant."""
    for cache in caches:
        cache.cache_clear()


def explanations() -> dict[str, str]:
    groups = tomllib.loads((ROOT / "scripts/survivors.toml").read_text(encoding="utf-8")).get("group", [])
    return {name: group["reason"] for group in groups for name in group["mutants"]}


def library_files() -> list[Path]:
    """Without the GPU's loader and the integrations, whose tests are too slow to run for each mutant."""
    files = sorted((ROOT / "rotloss").rglob("*.py"))
    return [path for path in files if {"_cuda", "integrations"}.isdisjoint(path.parts)]


def main() -> None:
    own, tests = sys.argv[1:], ["-m", "not slow", *map(str, sorted(ROOT.glob("tests/test_*.py")))]
    if "--" in own:
        own, tests = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=lambda name: Path(name).resolve(), default=library_files())
    parser.add_argument("--seconds", type=float, default=10, help="of CPU time for the tests of one mutant")
    parser.add_argument(
        "--only", type=lambda name: Path(name).read_text().splitlines(), help="a file of mutants' names"
    )
    parser.add_argument("--cache", type=Path, help="keeps the lines that each test reaches; stale once rotloss changes")
    mutation = Mutation(parser.parse_args(own))
    status = pytest.main(
        ["-p", "no:terminal", "-p", "no:cacheprovider", "-p", "no:faulthandler", "-o", "addopts=", *tests],
        plugins=[mutation],
    )
    print(f"{len(mutation.survivors)} of {mutation.count} mutants survive unexplained", file=sys.stderr)
    sys.exit(bool(status or mutation.survivors))


if __name__ == "__main__":
    main()
