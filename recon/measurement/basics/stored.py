"""Records that files hold. Each names what it stores, so renaming a field changes no file."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self, cast

from recon.measurement.basics.errors import InputError, unknown_name


class Stored:
    """Defining a subclass with a `kind` and `stored_fields` is all that files need in order to hold it.

    Attributes:
        stored_fields: From each name in the file to the field that it fills. None if no file can hold the record.
        format_version: Of the oldest measurement file that can hold it.
    """

    kind: ClassVar[str]
    stored_fields: ClassVar[Mapping[str, str] | None] = None
    format_version = 1

    def _derive(self, **values: Any) -> None:
        """Set attributes that follow from the fields, while a frozen record is being made."""
        vars(self).update(values)

    def stored(self) -> dict[str, Any]:
        """The kind, and the values by their names in a file."""
        name = type(self).__name__
        if self.stored_fields is None or "kind" not in vars(type(self)):
            raise InputError(f"a file can't hold a {name}, which lacks a kind of its own or stored_fields")
        for each in fields(cast(Any, self)):
            if each.name not in self.stored_fields.values() and vars(self)[each.name] != each.default:
                raise InputError(f"a file would lose this {name}'s {each.name}; list it in stored_fields")
        return {"kind": self.kind} | {name: vars(self)[field] for name, field in self.stored_fields.items()}

    @classmethod
    def restored(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `stored`. A file can only choose among classes that the program has already defined."""
        kinds = {
            each.kind: each for each in cls.implementations() if "kind" in vars(each) and each.stored_fields is not None
        }
        if values["kind"] not in kinds:
            raise InputError(f"{unknown_name('kind', values['kind'], kinds)}, unless your program defines its class")
        record: Any = kinds[values["kind"]]
        return record(**{record.stored_fields[name]: value for name, value in values.items() if name != "kind"})

    @classmethod
    def implementations(cls) -> Iterator[type[Self]]:
        """Every subclass, at any depth."""
        for subclass in cls.__subclasses__():
            yield subclass
            yield from subclass.implementations()
