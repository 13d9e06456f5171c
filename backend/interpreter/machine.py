"""The state of a batch of vector cores, and the loop that steps them through a function.

Each op is prepared once, when its block is first entered, into a function from the values of its
operands to those of its results. All rows run each op together. Where they take different paths,
each path runs with only its own rows, and the results are merged where the paths join.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ptoas_check.backend.errors import NOT_IMPLEMENTED, Fault
from ptoas_check.backend.interpreter.addresses import AddressSpace
from ptoas_check.backend.interpreter.bus import Bus, Hook
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Memory, Scratch
from ptoas_check.backend.interpreter.options import Options
from ptoas_check.backend.interpreter.rows import Rows, Scalar, as_number
from ptoas_check.backend.interpreter.undefined import Cause, Influence
from ptoas_check.backend.interpreter.values import taken
from ptoas_check.backend.kernel import Kernel
from ptoas_check.validator.analysis.effects import is_pure
from ptoas_check.validator.analysis.footprints import Footprints
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import VERBATIM, Block, Operation, Value

#: Regions and calls, one inside another. The limit keeps Python's own stack from overflowing.
MAX_DEPTH = 128

Frame = dict[Value, Any]
#: Reads the operands of one op from a frame, and writes its results there.
Action = Callable[[Frame], None]


class _NarrowedFrame(Frame):
    """The frame of some rows. A value of the enclosing frame is narrowed when it is first used."""

    def __init__(self, outer: Frame, picks: Array) -> None:
        super().__init__()
        self._outer, self._picks = outer, picks

    def __missing__(self, value: Value) -> Any:
        self[value] = narrowed = taken(self._outer[value], self._picks)
        return narrowed


class Hooks(NamedTuple):
    """The methods of the observers that the machine calls. `Observer` describes each."""

    begin: Hook
    enter: Hook
    read: Hook
    write: Hook
    join: Hook
    end: Hook


class _Body(NamedTuple):
    actions: list[tuple[Operation, Action]]
    #: The actions without those that give the same results in every iteration of a loop.
    varying: list[tuple[Operation, Action]]
    yielded: Sequence[Value]


class Machine:
    """Models each batch of cores in turn, so that an op is prepared once for all of them."""

    def __init__(
        self,
        kernel: Kernel,
        options: Options,
        width: int,
        hooks: Hooks,
        prepare: "Callable[[Machine, Operation], Action]",
    ) -> None:
        """`width` is the number of cores in the largest batch."""
        self.kernel, self.hardware, self.options = kernel, kernel.hardware, options
        self.block_bytes = self.hardware.block_bytes
        self.footprints = Footprints(self.hardware.rules, Scalars(self.hardware.rules))
        self._hooks, self.bus = hooks, Bus(hooks.read, hooks.write)
        self.fresh_byte = 0xFF if options.poison else 0
        ub = Scratch("UB", "ub", self.hardware.ub_bytes, width, self.fresh_byte)
        self.addresses = AddressSpace(ub, options.reach)
        #: All cores of the current batch, and the rows among them that are running.
        self.batch = self.rows = Rows.of_cores(range(width))
        #: The special registers that ops have set, as scalars over the cores of the batch.
        self.registers: dict[str, Scalar] = {}
        #: The op that is running.
        self.op: Operation | None = None
        #: Each enclosing loop, outermost first, as `[op, the number of its iteration]`.
        self.iterations: list[list[Any]] = []
        self.warnings: dict[tuple[Operation | None, str], Fault] = {}
        #: What to do once the cores of the batch have returned.
        self.at_end: list[Callable[[], None]] = []
        self._callees: list[Operation] = []
        self._prepare = prepare
        self._bodies: dict[Block, _Body] = {}
        self._frame: Frame = {}
        self._depth = 0
        self._steps: int | None = None

    def core_memory(self, name: str, size: int, slack: int = 0) -> Memory:
        """Memory beside UB, which each core finds fresh."""
        width = len(self.addresses.ub.data)
        return self.addresses.add(Scratch(name, "ub", size, width, self.fresh_byte, slack))

    def private_memory(self, name: str, size: int) -> Memory:
        """Fresh memory for each running row."""
        return Scratch(name, "local", size, int(self.rows.places[-1]) + 1, self.fresh_byte)

    def register(self, name: str) -> Scalar:
        """Reads a special register of each running core. Every register starts as zero."""
        value: Scalar = taken(self.registers.get(name, 0), self.rows.slots)
        return value

    def set_register(self, name: str, value: Scalar) -> None:
        values = np.full(len(self.batch), self.registers.get(name, 0), np.uint64)
        values[self.rows.slots] = value
        self.registers[name] = as_number(values)

    def warn(self, fault: Fault) -> None:
        """An op gives each kind of warning once."""
        self.warnings.setdefault((fault.op, fault.code), fault)

    def stop(self, fault: Fault) -> None:
        """Raises what a check has found, unless the settings or a comment silence it."""
        fault.op = fault.op or self.op
        if self.options.checks and self.kernel.reports(fault):
            raise fault

    def blame(self, cause: Cause, use: Label) -> None:
        """Reports undefined bits that have had an effect, as gravely as their use deserves."""
        if cause.use == Influence.DECISIVE:
            self.stop(cause.reported(use))
        elif cause.use == Influence.COMPUTED and self.options.checks:
            self.warn(cause.reported(use))

    def current(self, value: Value) -> Any:
        """What a value of the running function holds."""
        return self._frame[value]

    def run(self, cores: range, function: Operation, arguments: Sequence[Any]) -> None:
        """Runs a kernel from its start to its end on a batch of cores."""
        self.batch = self.rows = Rows.of_cores(cores)
        self.op, self.registers = function, {}
        for memory in self.addresses.memories:
            if isinstance(memory, Scratch):
                memory.reset()
        with self._running(self.batch, {}):
            for begin in self._hooks.begin:
                begin(self.batch)
            self.enter(function.body, arguments)
            while self.at_end:
                self.at_end.pop(0)()
            for end in self._hooks.end:
                end(self.batch)

    def call(self, function: Operation, arguments: Sequence[Any]) -> list[Any]:
        caller, self._frame = self._frame, {}
        is_recursive = function in self._callees
        self._callees.append(function)
        with self.unbounded() if is_recursive else nullcontext():
            if is_recursive:
                self.count_step()
            results = self.enter(function.body, arguments)
        self._callees.pop()
        self._frame = caller
        return results

    def enter(self, block: Block, arguments: Iterable[Any] = (), again: bool = False) -> list[Any]:
        """Runs a block, and returns the operands of its terminator.

        `again` says that the block has just run with the same rows and the same outer values.
        """
        if self._depth == MAX_DEPTH:
            raise Fault("step-limit", f"calls and regions nest deeper than {MAX_DEPTH} levels")
        parent, frame = self.op, self._frame
        actions, varying, yielded = self._bodies.get(block) or self._prepared(block)
        for entering in self._hooks.enter:
            entering(block, self.rows)
        self._depth += 1
        frame.update(zip(block.arguments, arguments, strict=True))
        for self.op, action in varying if again else actions:
            action(frame)
        self.op = parent
        self._depth -= 1
        return [frame[value] for value in yielded]

    @contextmanager
    def only(self, picks: Array) -> Iterator[None]:
        """Meanwhile, only the rows at these positions run. The positions must ascend."""
        if len(picks) == len(self.rows):
            yield
            return
        with self._running(self.rows.only(picks), _NarrowedFrame(self._frame, picks)):
            yield

    def spawn(self, block: Block, threads: int) -> None:
        """Runs a block with `threads` SIMT threads in place of each running row."""
        picks = np.arange(len(self.rows)).repeat(threads)
        with self._running(self.rows.with_threads(threads), _NarrowedFrame(self._frame, picks)):
            self.enter(block)
            self.join()

    def join(self) -> None:
        """The threads of each running core wait for each other. In step, they already have."""
        for join in self._hooks.join:
            join()

    @contextmanager
    def unbounded(self) -> Iterator[None]:
        """Marks code that may never end. The steps of the outermost such code count together."""
        is_outermost, self._steps = self._steps is None, self._steps or 0
        yield
        if is_outermost:
            self._steps = None

    def count_step(self) -> None:
        self._steps = (self._steps or 0) + 1
        if self._steps > self.options.max_steps:
            reason = f"the kernel is still running after {self.options.max_steps} steps"
            raise Fault("step-limit", reason)

    def describe(self, row: int) -> str:
        """Names a running row, unless it is the only one of the launch."""
        core = [f"core {self.rows.cores[row]}"] if (self.options.cores or 1) > 1 else []
        thread = [] if self.rows.threads is None else [f"thread {self.rows.threads[row]}"]
        return ", ".join(core + thread)

    @contextmanager
    def _running(self, rows: Rows, frame: Frame) -> Iterator[None]:
        """A fault names its row by position, so it is located before the rows change back."""
        outer = self.rows, self._frame
        self.rows, self._frame = rows, frame
        try:
            yield
        except Fault as fault:
            fault.op = fault.op or self.op
            if fault.row is not None and fault.code != NOT_IMPLEMENTED:
                place, fault.row = self.describe(fault.row), None
                fault.reason += f" (on {place})" if place else ""
            raise
        finally:
            self.rows, self._frame = outer

    def _prepared(self, block: Block) -> _Body:
        last, parent = block.terminator, self.op
        end = None if last is None or last.name.startswith("cf.") else last
        ops = [op for op in block.operations if op is not end and op.name != VERBATIM]
        actions = [(op, self._action(op)) for op in ops]
        varying, changing = [], set(block.arguments)
        for op, action in actions:
            if not (is_pure(op, self.hardware.rules) and changing.isdisjoint(op.operands)):
                varying.append((op, action))
                changing.update(op.results)
        self.op, self._bodies[block] = parent, _Body(actions, varying, end.operands if end else ())
        return self._bodies[block]

    def _action(self, op: Operation) -> Action:
        """An op that cannot be prepared is a fault only when the run reaches it."""
        self.op = op
        try:
            return self._prepare(self, op)
        except Fault as fault:
            deferred = fault

        def refuse(frame: Frame) -> NoReturn:
            raise deferred

        return refuse
