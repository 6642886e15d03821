"""Python runs this at start-up. The stand-in loads just before cuda-bindings would look for the driver."""

import sys


class _BeforeTheBindings:
    def find_spec(self, name, path, target=None):
        if name == "cuda.bindings.driver":
            sys.meta_path.remove(self)
            from support.stand_in.library import install

            install()


sys.meta_path.insert(0, _BeforeTheBindings())
