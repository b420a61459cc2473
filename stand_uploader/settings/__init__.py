"""Settings: what they are (model), how a value is read (values) and where values come from (loading)."""

from stand_uploader.settings.loading import Source, WrongSettings
from stand_uploader.settings.model import Folder, Layout, Office, PreviewSettings, Proxies, Settings, Store

__all__ = ["Folder", "Layout", "Office", "PreviewSettings", "Proxies", "Settings", "Source", "Store", "WrongSettings"]
