"""`python django_site.py DATABASE PORT` serves the orders under each of Django REST framework's paginators."""

import sys

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "UNAUTHENTICATED_USER": None,
    },
)
django.setup()

from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import models  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import generics, pagination, serializers  # noqa: E402


class Order(models.Model):
    id = models.IntegerField(primary_key=True)
    customer = models.TextField()
    day = models.DateField()
    total = models.FloatField(null=True)
    paid = models.BooleanField()

    class Meta:
        app_label = "shop"
        db_table = "orders"
        ordering = ("id",)


class OrderSerializer(serializers.ModelSerializer):
    class Meta:
        model = Order
        fields = "__all__"


# Each gives at most 50 rows, however many are asked for.
class ByOffset(pagination.LimitOffsetPagination):
    default_limit = max_limit = 50


class ByPage(pagination.PageNumberPagination):
    page_size = max_page_size = 50
    page_size_query_param = "size"


class ByCursor(pagination.CursorPagination):
    page_size = 50
    ordering = "id"


urlpatterns = [
    path(
        name,
        generics.ListAPIView.as_view(
            queryset=Order.objects.all(), serializer_class=OrderSerializer, pagination_class=paging
        ),
    )
    for name, paging in {"offset": ByOffset, "page": ByPage, "cursor": ByCursor}.items()
]

if __name__ == "__main__":
    run("127.0.0.1", int(sys.argv[2]), get_wsgi_application(), threading=True)
