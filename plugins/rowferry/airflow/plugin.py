"""Puts the page into Airflow's UI."""

from typing import Any
from urllib.parse import quote

from rowferry.airflow.compat import DRAINS_DAGS, SHOWS_PAGES, AirflowPlugin
from rowferry.airflow.draining import PauseDrainingFollowers

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="{}" stroke-width="2" '
    'stroke-linecap="round" stroke-linejoin="round"><path d="M9 3h6M6 7h12M2 11h20l-3 6H5z'
    'M2 21q2.5 2 5 0q2.5 2 5 0q2.5 2 5 0q2.5 2 5 0"/></svg>'
)


class _LazyPage:
    """Imports the page at its first request. Every task loads the plugins, and none needs the web app."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from rowferry.airflow.page.app import app

        await app(scope, receive, send)


class RowferryPlugin(AirflowPlugin):
    name = "rowferry"

    def __init__(self) -> None:
        if DRAINS_DAGS:
            self.fastapi_root_middlewares = [{"name": "Rowferry", "middleware": PauseDrainingFollowers}]
        if not SHOWS_PAGES:
            return
        self.fastapi_apps = [{"name": "Rowferry", "app": _LazyPage(), "url_prefix": "/rowferry"}]
        self.external_views = [
            {
                "name": "Rowferry",
                # Relative, so that it follows the path of Airflow's base_url.
                "href": "rowferry/",
                "url_route": "rowferry",
                "destination": "nav",
                "nav_top_level": True,
                "icon": f"data:image/svg+xml,{quote(_ICON.format('#6c8cb8'))}",
                "icon_dark_mode": f"data:image/svg+xml,{quote(_ICON.format('#d4d4d8'))}",
            }
        ]
