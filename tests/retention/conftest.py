from tests.support.intake import rig

__all__ = ["rig"]
