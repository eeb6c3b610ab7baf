"""Signing in to Claude on Amazon Bedrock, Google's Vertex AI and Microsoft Foundry.

A key in the variable that `api_key_env` names comes first. Otherwise each cloud's usual sign-in is used, but none is
looked up for a server on this machine.
"""

import os
from importlib import import_module
from types import ModuleType
from typing import Any

import anthropic

from pulse_utils.errors import PulseError
from pulse_utils.models.backend import ModelSettings
from pulse_utils.models.connection import PLACEHOLDER_KEY, api_key

AZURE_SCOPE = "https://ai.azure.com/.default"


def bedrock(settings: ModelSettings) -> tuple[Any, dict[str, Any]]:
    """The client's class for Bedrock, and its arguments from the `settings`."""
    key = None if _signs_requests(settings) else _key(settings, "AWS_BEARER_TOKEN_BEDROCK")
    if not key:
        _extra("boto3", "bedrock")
    return anthropic.AsyncAnthropicBedrock, {"api_key": key, "aws_region": _needed(settings, "region")}


def vertex(settings: ModelSettings) -> tuple[Any, dict[str, Any]]:
    """The client's class for Vertex AI, and its arguments from the `settings`."""
    token = _key(settings, "")
    if not token:
        _extra("google.auth", "vertex")
    place = {"region": _needed(settings, "region"), "project_id": _needed(settings, "project")}
    return anthropic.AsyncAnthropicVertex, {"access_token": token, **place}


def foundry(settings: ModelSettings) -> tuple[Any, dict[str, Any]]:
    """The client's class for Foundry, and its arguments from the `settings`."""
    options: dict[str, Any] = {"api_key": _key(settings, "ANTHROPIC_FOUNDRY_API_KEY")}
    if not settings.base_url:
        options["resource"] = _needed(settings, "project")
    if not options["api_key"]:
        azure = _extra("azure.identity", "foundry")
        options["azure_ad_token_provider"] = azure.get_bearer_token_provider(
            azure.DefaultAzureCredential(), AZURE_SCOPE
        )
    return anthropic.AsyncAnthropicFoundry, options


CLOUDS = {"bedrock": bedrock, "vertex": vertex, "foundry": foundry}


def _key(settings: ModelSettings, usual_variable: str) -> str | None:
    if settings.api_key_env:
        return api_key(settings, usual_variable)
    return PLACEHOLDER_KEY if settings.is_on_this_machine else os.environ.get(usual_variable, "").strip() or None


def _signs_requests(settings: ModelSettings) -> bool:
    """Keys in AWS's own variables need no looking up, and a signature does not give them away."""
    return settings.is_on_this_machine and not settings.api_key_env and "AWS_ACCESS_KEY_ID" in os.environ


def _needed(settings: ModelSettings, name: str) -> str:
    if not getattr(settings, name):
        raise PulseError(f"{name}: {settings.provider} needs it. See params/models/{settings.provider}.yaml.")
    return getattr(settings, name)


def _extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise PulseError(
            f"provider: signing in to {extra} needs another package. Run: pip install 'pulse-utils[{extra}]'"
        ) from None
