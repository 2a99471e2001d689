import os
from pathlib import Path
from urllib.parse import urlsplit

from psycopg.conninfo import make_conninfo

from reach_admin import home, keyring
from reach_admin.console.settings import *  # noqa: F403
from reach_admin.console.settings import CONSOLE_APPS, CONSOLE_BACKENDS
from reach_admin.database import PooledConnection

PUBLIC_URL = os.environ.get("REACH_PUBLIC_URL", "").rstrip("/")
_public = urlsplit(PUBLIC_URL)
# For links in notifications, which no request is at hand to supply.
LINK_URL = PUBLIC_URL or os.environ.get("REACH_LISTENING_URL", "http://127.0.0.1:8600")

SECRET_KEY, *SECRET_KEY_FALLBACKS = (key.derive("django").hex() for key in keyring.keys().values())
ALLOWED_HOSTS = [_public.hostname, "localhost", "127.0.0.1", "[::1]"] if PUBLIC_URL else ["*"]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if PUBLIC_URL else []
FORCE_SCRIPT_NAME = _public.path or None
STATIC_URL = f"{_public.path}/static/"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = f"{_public.path}/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Set from the public URL by our own middleware. No request header can have this name.
SECURE_PROXY_SSL_HEADER = ("REACH_PUBLIC_SCHEME", "https")
SECURE_HSTS_SECONDS = 365 * 86400 if _public.scheme == "https" else 0
SILENCED_SYSTEM_CHECKS = [
    "security.W008",  # TLS ends at the proxy, so redirecting plain HTTP is the proxy's job.
    "security.W005",  # HSTS for subdomains, and
    "security.W021",  # preloading it, are for the owner of the domain to decide.
]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.postgres",
    "guardian",
    "rest_framework",
    "drf_spectacular",
    "reach_admin.people",
    "reach_admin.audit",
    "reach_admin.audit.proof",
    "reach_admin.registry",
    "reach_admin.access",
    "reach_admin.jobs",
    "reach_admin.gateway",
    "reach_admin.gateway.monitoring",
    *CONSOLE_APPS,
]
ROOT_URLCONF = "reach_admin.urls"

_database = home.connection_options(home.database_url())
CONNINFO = make_conninfo("", **_database)
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _database.get("dbname", ""),
        "CONN_HEALTH_CHECKS": True,
        "DISABLE_SERVER_SIDE_CURSORS": True,
        "OPTIONS": {
            **{name: value for name, value in _database.items() if name != "dbname"},
            "pool": {
                "connection_class": PooledConnection,
                "min_size": 1,
                "max_size": 10,
                "timeout": 5,
                "max_idle": 60,
                "reconnect_timeout": 3,
            },
        },
    }
}

# Browsers send a host's cookies to all its ports, so each installation names its own. Its nodes agree.
_place = home.folder() if home.is_embedded() else _database.get("dbname")
_installation = [*keyring.keys().values()][-1].derive(f"cookies {PUBLIC_URL} {_place}")[:4].hex()
SESSION_COOKIE_NAME = f"reach_session_{_installation}"
CSRF_COOKIE_NAME = f"reach_csrf_{_installation}"

AUTH_USER_MODEL = "people.User"
AUTHENTICATION_BACKENDS = [*CONSOLE_BACKENDS, "guardian.backends.ObjectPermissionBackend"]
# scrypt costs a guesser memory too, and a sign-in a third of the time. PBKDF2 reads what is already stored.
PASSWORD_HASHERS = [f"django.contrib.auth.hashers.{name}PasswordHasher" for name in ("Scrypt", "PBKDF2")]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
ANONYMOUS_USER_NAME = None

_package = Path(__file__).parent
# A wheel carries the templates inside the package; a checkout has them beside it.
TEMPLATES[0]["DIRS"] = [_package / "templates", _package.parent / "templates"]  # noqa: F405

TIME_ZONE = "UTC"
USE_I18N = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["reach_admin.api.authentication.PersonalTokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["reach_admin.api.formats.ExactJsonRenderer"],
    "DEFAULT_PARSER_CLASSES": ["reach_admin.api.formats.ExactJsonParser"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "reach_admin.api.exceptions.handle",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Agent-Reach",
    "DESCRIPTION": "Agents call with their key. People use /api/admin/ with a personal token.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SERVERS": [{"url": PUBLIC_URL or "/"}],
    "POSTPROCESSING_HOOKS": [],  # Its default hook gives each list of choices a made-up name.
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "reach_admin.logs.JsonFormatter"}},
    "filters": {"repeats": {"()": "reach_admin.logs.Repeats"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "filters": ["repeats"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "reach_admin": {"level": "INFO"},
        # It warns at every attempt while the database is away; the runtime says so once.
        "psycopg.pool": {"level": "ERROR"},
    },
}
