"""Settings: what they are (model), how a value is read (values) and where values come from (loading)."""

from stand_uploader.settings.loading import Source, WrongSettings
from stand_uploader.settings.model import Folder, Layout, Look, Office, Settings, Store

__all__ = ["Folder", "Layout", "Look", "Office", "Settings", "Source", "Store", "WrongSettings"]
