"""Optimisation of LLVM IR, and its compilation to object files.

Most kernels get only a few cheap passes, and are linked into their callers as IR. Entry points and kernels with
`inline=False` are fully optimised together with their callees. Each of the latter is an object file that callers share.
"""

from typing import Any, NamedTuple

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary


class ObjectFile(NamedTuple):
    """One kernel's object file."""

    data: bytes
    #: False if it contains addresses that are valid only in this process.
    is_storable: bool


#: Object files by the name of the function that each defines, with callees before their callers.
ObjectFiles = dict[str, ObjectFile]
_loaded_symbols: set[str] = set()


def get_called_objects(library: Any) -> ObjectFiles:
    """Return the mutable mapping of the object files that the code in `library` calls."""
    objects: ObjectFiles = vars(library).setdefault("called_objects", {})
    return objects


def load_objects(codegen: Any, objects: ObjectFiles) -> None:
    """Add to the JIT engine each of `objects` that is not loaded yet."""
    for name, code in objects.items():
        if name not in _loaded_symbols:
            codegen._engine._ee.add_object_file(binding.ObjectFileRef.from_data(code.data))
            _loaded_symbols.add(name)


class _Library(JITCodeLibrary):
    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        get_called_objects(self).update(get_called_objects(library))

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_dead_code_elimination_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimise(self) -> None:
        """Run the full optimiser. Linked kernels get internal linkage, so that LLVM can drop unused arguments."""
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class EntryLibrary(_Library):
    """The library of an entry point, which is fully optimised and loaded."""

    def _optimize_final_module(self) -> None:
        self._optimise()


class KernelLibrary(_Library):
    """The library of a kernel, which stays IR unless `emit_objects` is called."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def emit_objects(self, name: str) -> ObjectFiles:
        """Return the object files that the function `name` calls, followed by the one that defines it."""
        self._ensure_finalized()
        self._optimise()
        code = ObjectFile(self._codegen._tm.emit_object(self._final_module), not self._dynamic_globals)
        return get_called_objects(self) | {name: code}
