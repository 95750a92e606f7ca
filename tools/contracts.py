"""A contract for import-linter, whose own patterns cannot match a leading underscore."""

from importlinter import Contract, ContractCheck, fields, output


class PrivateModules(Contract):
    """`fastml.a._b` is imported only within `fastml.a`, or as a line of `lent` allows.

    Such a line reads "importer: a._b a._c". One that nothing needs breaks the contract too.
    """

    lent = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        allowed = {
            (importer, module)
            for importer, _, modules in (line.partition(":") for line in self.lent)
            for module in modules.split()
        }
        found = set()
        for module in graph.find_descendants("fastml"):
            package, *path = module.split(".")[1:]
            if path and path[0].startswith("_"):
                users = graph.find_modules_that_directly_import(module)
                others = {user.split(".")[1] for user in users} - {package}
                found |= {(other, f"{package}.{path[0]}") for other in others}
        faults = [f"{user} imports {module}" for user, module in sorted(found - allowed)]
        faults += [f"{user} no longer needs {module}" for user, module in sorted(allowed - found)]
        return ContractCheck(kept=not faults, metadata={"faults": faults})

    def render_broken_contract(self, check):
        for fault in check.metadata["faults"]:
            output.print_error(fault, bold=False)
