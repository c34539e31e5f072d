"""The text form: a subset of Python that is parsed, never run. docs/text-form.md describes it."""
