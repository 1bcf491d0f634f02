"""Every setting, its default and its limits."""

from streamnb.settings.learning import ModelSettings, PredictionSettings, SampleSettings
from streamnb.settings.loading import load_settings, settings_from
from streamnb.settings.service import Settings

__all__ = ["ModelSettings", "PredictionSettings", "SampleSettings", "Settings", "load_settings", "settings_from"]
