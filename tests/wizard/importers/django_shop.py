"""`python django_shop.py DATABASE PORT` makes a shop, and serves it with the document that drf-spectacular writes."""

import random
import sys
from datetime import UTC, date, datetime, timedelta

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    TIME_ZONE="Europe/Paris",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "rest_framework.authtoken"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[1]}},
    REST_FRAMEWORK={
        "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
        "DEFAULT_AUTHENTICATION_CLASSES": [
            "rest_framework.authentication.TokenAuthentication",
            "rest_framework.authentication.SessionAuthentication",
        ],
        "DEFAULT_FILTER_BACKENDS": [
            "django_filters.rest_framework.DjangoFilterBackend",
            "rest_framework.filters.SearchFilter",
        ],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    },
)
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import include, path  # noqa: E402
from drf_spectacular.views import SpectacularAPIView  # noqa: E402
from rest_framework import pagination, permissions, routers, serializers, viewsets  # noqa: E402
from rest_framework.authtoken.models import Token  # noqa: E402


class Customer(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "shop"
        db_table = "customers"
        ordering = ("id",)


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    status = models.TextField(choices=[(each, each) for each in ("open", "no", "paid")], blank=True)
    day = models.DateField()
    placed = models.DateTimeField()
    total = models.DecimalField(max_digits=8, decimal_places=2, null=True)
    gift = models.BooleanField()

    class Meta:
        app_label = "shop"
        db_table = "orders"
        ordering = ("id",)


class CustomerSerializer(serializers.ModelSerializer):
    class Meta:
        model = Customer
        fields = "__all__"


class OrderSerializer(serializers.ModelSerializer):
    customer = CustomerSerializer(read_only=True)
    coupon = serializers.CharField(write_only=True)

    class Meta:
        model = Order
        fields = "__all__"


class ByOffset(pagination.LimitOffsetPagination):
    max_limit = 50


class ByPage(pagination.PageNumberPagination):
    page_size = 50


class ByCursor(pagination.CursorPagination):
    page_size = 50
    ordering = "id"


class Customers(viewsets.ModelViewSet):
    queryset = Customer.objects.all()
    serializer_class = CustomerSerializer
    search_fields = ("name",)


class Orders(viewsets.ModelViewSet):
    queryset = Order.objects.select_related("customer")
    serializer_class = OrderSerializer
    permission_classes = (permissions.IsAuthenticated,)
    filterset_fields = {  # noqa: RUF012
        "status": ["exact"],
        "gift": ["exact"],
        **{name: ["exact", "gte", "lte"] for name in ("day", "placed", "total")},
    }


router = routers.SimpleRouter()
router.register("customers", Customers)
for name, paging in {"offset": ByOffset, "page": ByPage, "cursor": ByCursor}.items():
    router.register(f"{name}-orders", type(f"{name}Orders", (Orders,), {"pagination_class": paging}), name)
urlpatterns = [path("api/v1/", include(router.urls)), path("api/schema/", SpectacularAPIView.as_view())]


def fill():
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Customer)
        editor.create_model(Order)
    Token.objects.create(user=User.objects.create(username="ada"), key="django-shop-secret")
    names = ["plain", "O'Neil & Sons", "50% + tax", "Zoë 東京"]
    customers = Customer.objects.bulk_create(Customer(name=name) for name in names)
    pick = random.Random(7)
    Order.objects.bulk_create(
        Order(
            customer=pick.choice(customers),
            status=pick.choice(["open", "no", "paid", ""]),
            day=date(2020, 1, 1) + timedelta(pick.randrange(60)),
            placed=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=pick.randrange(900)),
            total=pick.choice([None, pick.randrange(50_000) / 100]),
            gift=pick.randrange(2),
        )
        for _ in range(230)
    )


if __name__ == "__main__":
    fill()
    run("127.0.0.1", int(sys.argv[2]), get_wsgi_application(), threading=True)
