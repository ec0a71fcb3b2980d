"""Django's settings, from the environment. docs/deployment.md lists the variables."""

import os
import secrets
from collections.abc import Mapping
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from filelock import FileLock

from ml_core.pipeline.input_store import STORE_VARIABLE

ROOT = Path(__file__).resolve().parent.parent
HOME = Path(os.environ.get("VOKENLAB_HOME") or "~/.vokenlab").expanduser().resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)


def _load_or_create_secret_key() -> str:
    """Return the key in the home directory. The first process to need it generates it."""
    path = HOME / "secret-key"
    with FileLock(HOME / "secret-key.lock"):
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(50))
    return path.read_text()


def _get_database_config() -> Mapping[str, Any]:
    """Return the database that DATABASE_URL names, or else SQLite in the home directory."""
    database_url = os.environ.get("DATABASE_URL")
    if database_url:
        return dj_database_url.parse(database_url, conn_max_age=60, conn_health_checks=True)
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": HOME / "vokenlab.sqlite",
        "CONN_MAX_AGE": None,
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30},
    }


def _find_plotly_assets() -> Path:
    """Return the directory of the plotly package that holds plotly.js, without importing it."""
    module_spec = find_spec("plotly")
    assert module_spec and module_spec.origin
    return Path(module_spec.origin).parent / "package_data"


# Vokenlab's own settings

PUBLIC_URL = os.environ.get("VOKENLAB_URL", "").rstrip("/")
HTTPS = PUBLIC_URL.startswith("https://")
BROKER_FILE = HOME / "broker.sqlite"
BROKER_URL = os.environ.get("REDIS_URL") or f"sqla+sqlite:///{BROKER_FILE}?timeout=30"
LEASE_SECONDS = float(os.environ.get("VOKENLAB_LEASE_SECONDS", 120))
CHECKPOINT_SECONDS = float(os.environ.get("VOKENLAB_CHECKPOINT_SECONDS", 300))
STALL_SECONDS = float(os.environ.get("VOKENLAB_STALL_SECONDS", 3600))
CPU_SLOTS = int(os.environ.get("VOKENLAB_CPU_SLOTS") or 0)  # 0 derives it from the core count
TRASH_DAYS = float(os.environ.get("VOKENLAB_TRASH_DAYS", 7))
PLUGINS = os.environ.get("VOKENLAB_PLUGINS", "").split()
INPUT_STORE = HOME / "imported-inputs"
os.environ[STORE_VARIABLE] = str(INPUT_STORE)
MAX_UPLOAD_BYTES = 20 * 2**30

# Database

DATABASES = {"default": _get_database_config()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Applications

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_htmx",
    "ninja",
    "webapp.accounts",
    "webapp.identity",
    "webapp.jobs",
    "webapp.corpora",
    "webapp.studies",
    "webapp.reports",
    "webapp.projects",
    "webapp.sharing",
    "webapp.outside",
    "webapp.bundles",
    "webapp.dashboard",
    "webapp.notifications",
    "workers",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "webapp.core.polling.PollingMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "webapp.accounts.access.AccessMiddleware",
    "webapp.core.errors.UserErrorMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "webapp.urls"

# Templates and static files

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ROOT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "webapp.core.template_filters",
                "webapp.core.template_tags",
                "webapp.reports.template_tags",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"  # finds templates/django/forms/
STATIC_URL = "/static/"
STATICFILES_DIRS = [ROOT / "static", ("plotly", _find_plotly_assets())]
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 3600

# Authentication

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_URL = "sign-in"
LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"
AXES_RESET_ON_SUCCESS = True
AXES_VERBOSE = False

# Security

SECRET_KEY = os.environ.get("VOKENLAB_SECRET_KEY") or _load_or_create_secret_key()
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
_public_hostname = urlsplit(PUBLIC_URL).hostname
if _public_hostname:
    ALLOWED_HOSTS.append(_public_hostname)
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
CSRF_COOKIE_NAME = "vokenlab_csrf"
CSRF_COOKIE_SECURE = HTTPS
CSRF_FAILURE_VIEW = "webapp.accounts.csrf.render_csrf_failure"
SESSION_COOKIE_NAME = "vokenlab_session"
SESSION_COOKIE_SECURE = HTTPS
SECURE_SSL_REDIRECT = HTTPS
SECURE_HSTS_INCLUDE_SUBDOMAINS = HTTPS
SECURE_HSTS_PRELOAD = HTTPS
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if HTTPS else 0
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "style-src": ["'self'", "'unsafe-inline'"],  # Plotly styles its own elements
        "img-src": ["'self'", "data:", "blob:"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
DATA_UPLOAD_MAX_NUMBER_FILES = 500

# Locale and logging

USE_I18N = False
TIME_ZONE = "UTC"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(name)s: %(message)s"}},
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": "plain"},
        "null": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
        # These two can log parts of a channel's URL. The outbox logs Apprise's errors without them.
        "apprise": {"level": "DEBUG", "propagate": False, "handlers": ["null"]},
        "urllib3.connection": {"level": "ERROR"},
    },
}
