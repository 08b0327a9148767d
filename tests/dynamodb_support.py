"""A table in a few words, with plain Python values for items."""

from boto3.dynamodb.types import TypeDeserializer, TypeSerializer
from support import fails_with, unique, wait_until

KB = 1024
HOUR = 3600
DAY = 24 * HOUR
ITEM_MEMBERS = ("Item", "Key", "ExclusiveStartKey", "ExpressionAttributeValues")


def typed(item):
    return {name: TypeSerializer().serialize(value) for name, value in item.items()}


def plain(item):
    return item and {name: TypeDeserializer().deserialize(value) for name, value in item.items()}


def invalid(words=""):
    return fails_with("ValidationException", words)


def key_schema(*names):
    return [
        {"AttributeName": name, "KeyType": role}
        for name, role in zip(names, ("HASH", "RANGE"), strict=False)
    ]


def definitions(**types):
    return [{"AttributeName": name, "AttributeType": kind} for name, kind in types.items()]


def index(name, *keys, projection="ALL", **more):
    """`projection` is a type, or the names to include."""
    shown = {"ProjectionType": projection}
    if isinstance(projection, list):
        shown = {"ProjectionType": "INCLUDE", "NonKeyAttributes": projection}
    return {"IndexName": name, "KeySchema": key_schema(*keys), "Projection": shown, **more}


def streamed(view="NEW_AND_OLD_IMAGES"):
    return {"StreamSpecification": {"StreamEnabled": True, "StreamViewType": view}}


def provisioned(reads, writes):
    return {"ProvisionedThroughput": {"ReadCapacityUnits": reads, "WriteCapacityUnits": writes}}


def sized(pk, size):
    return {"pk": pk, "v": "x" * (size - len(f"pk{pk}v"))}


def by_key(items):
    return sorted(items, key=lambda item: (item["pk"], item.get("sk", 0)))


class Table:
    def __init__(self, server, name, **client):
        self.server, self.name, self.settings = server, name, client
        self.client = server.client("dynamodb", **client)

    @classmethod
    def create(cls, server, keys=None, indexed=None, **request):
        """`keys` and `indexed` give attributes their types. By default the key is the string pk."""
        table, keys = cls(server, unique("table")), keys or {"pk": "S"}
        if "ProvisionedThroughput" not in request:
            request["BillingMode"] = "PAY_PER_REQUEST"
        types = definitions(**keys, **indexed or {})
        table.create_table(KeySchema=key_schema(*keys), AttributeDefinitions=types, **request)
        return table

    def __getattr__(self, operation):
        """The client's operation on this table. Items and keys go in as plain values."""

        def call(**request):
            request |= {name: typed(request[name]) for name in ITEM_MEMBERS if name in request}
            return getattr(self.client, operation)(TableName=self.name, **request)

        return call

    def seen_by(self, *statements):
        return Table(self.server, self.name, keys=self.server.user(*statements))

    def described(self):
        return self.describe_table()["Table"]

    @property
    def arn(self):
        return self.described()["TableArn"]

    def settle(self):
        """Waits until the table and its indexes are active."""

        def is_active():
            table = self.described()
            states = [it["IndexStatus"] for it in table.get("GlobalSecondaryIndexes", [])]
            return {table["TableStatus"], *states} == {"ACTIVE"}

        wait_until(is_active)
        return self

    def load(self, items):
        for at in range(0, len(items), 25):
            puts = [{"PutRequest": {"Item": typed(item)}} for item in items[at : at + 25]]
            assert not self.client.batch_write_item(RequestItems={self.name: puts})[
                "UnprocessedItems"
            ]
        return items

    def get(self, **key):
        return plain(self.get_item(Key=key).get("Item"))

    def update(self, key, expression, returning="ALL_NEW", **values):
        request = {"ExpressionAttributeValues": placeholders(values)} if values else {}
        reply = self.update_item(
            Key=key, UpdateExpression=expression, ReturnValues=returning, **request
        )
        return plain(reply.get("Attributes"))

    def pages(self, operation, **request):
        pages = [getattr(self, operation)(**request)]
        while last := pages[-1].get("LastEvaluatedKey"):
            pages.append(getattr(self, operation)(ExclusiveStartKey=plain(last), **request))
        return pages

    def items(self, operation="scan", **request):
        return [plain(item) for page in self.pages(operation, **request) for item in page["Items"]]

    def select(self, condition, values, **request):
        request |= {"ExpressionAttributeValues": placeholders(values)}
        return self.items("query", KeyConditionExpression=condition, **request)

    def statement(self, text, *parameters):
        """A PartiQL statement, in which TABLE stands for this table."""
        bound = (
            {"Parameters": list(typed(dict(enumerate(parameters))).values())} if parameters else {}
        )
        return {"Statement": text.replace("TABLE", f'"{self.name}"'), **bound}

    def run(self, text, *parameters, **request):
        request |= self.statement(text, *parameters)
        pages = [self.client.execute_statement(**request)]
        while token := pages[-1].get("NextToken"):
            pages.append(self.client.execute_statement(NextToken=token, **request))
        return [plain(item) for page in pages for item in page["Items"]]

    def iterator(self, kind="TRIM_HORIZON", arn=None, **request):
        streams = self.server.client("dynamodbstreams", **self.settings)
        arn = arn or self.described()["LatestStreamArn"]
        (shard,) = streams.describe_stream(StreamArn=arn)["StreamDescription"]["Shards"]
        request |= {"StreamArn": arn, "ShardId": shard["ShardId"], "ShardIteratorType": kind}
        return streams.get_shard_iterator(**request)["ShardIterator"]

    def records(self, *where, **request):
        streams = self.server.client("dynamodbstreams", **self.settings)
        iterator, records = self.iterator(*where, **request), []
        while iterator and (reply := streams.get_records(ShardIterator=iterator))["Records"]:
            records += reply["Records"]
            iterator = reply.get("NextShardIterator")
        return records

    def changes(self, *where, **request):
        """Each record as its event, its old item and its new item."""
        return [
            (
                record["eventName"],
                *(plain(record["dynamodb"].get(it)) for it in ("OldImage", "NewImage")),
            )
            for record in self.records(*where, **request)
        ]


def placeholders(values):
    return {f":{name}": value for name, value in values.items()}
