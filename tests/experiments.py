"""Records a program by itself, and against a recording of it."""

import rig


class Experiment:
    def __init__(self, runtime, folder, program="steering", *, has_backwards=True):
        self.runtime, self.folder, self.program, self.has_backwards = runtime, folder, program, has_backwards

    def command(self, *words, backwards=True):
        flags = ["-DBACKWARDS"] * (backwards and self.has_backwards)
        return [self.runtime.build(self.program, *flags), *words]

    def record(self, *words, options=(), backwards=True):
        return rig.trace(
            self.runtime, self.folder, *self.command(*words, backwards=backwards), options=options
        )

    def good(self, *words, options=()):
        return self.record(*words, options=options, backwards=False)

    def against(self, good, *words, options=(), backwards=True):
        return self.record(*words, options=["--against", good.path, *options], backwards=backwards)

    def diff(self, a, b):
        return rig.run_hiptrace("diff", a.path, b.path, "--json").json


def named(found):
    return [
        (op["name"].partition("(")[0], op["occurrence"], op["certainty"])
        for op in (*found["origins"], *found["suspects"])
    ]
