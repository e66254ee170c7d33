import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;

/** Changes schemas as people do, and now and then breaks one. */
final class Mutator {
    private static final List<String> KEYS = List.of(
        "type", "name", "namespace", "fields", "symbols", "items", "values", "size", "aliases", "order", "default", "doc");
    private static final JsonNode ODDITIES = Generator.parse("""
        [null, 1, -1, 2.0, 2147483648, "", "9a", "a-b", "a..b", ".Top", "a.", "int", "shop.int", "record", "Missing",
         "T0", "f0", [], [1], ["A", "A"], ["a b"], [["int"]], ["int", {"type": "int"}], {}, {"type": {"type": "int"}}]""");

    /** A place where a type stands. */
    private record Slot(JsonNode type, Consumer<JsonNode> replace) {}

    private final Random random;
    private final Generator generator;
    private final List<Slot> slots = new ArrayList<>();
    private final List<ObjectNode> objects = new ArrayList<>();

    Mutator(Random random, Generator generator) {
        this.random = random;
        this.generator = generator;
    }

    ArrayNode mutate(ArrayNode original) {
        ArrayNode documents = original.deepCopy();
        for (int left = 1 + random.nextInt(3); left > 0; left--) {
            slots.clear();
            objects.clear();
            collectAll(documents);
            change(generator.pick(slots));
        }
        if (!objects.isEmpty() && random.nextInt(4) == 0) {
            damage(generator.pick(objects));
        }
        return documents;
    }

    private void collectAll(ArrayNode types) {
        for (int index = 0; index < types.size(); index++) {
            int at = index;
            collect(types.get(at), type -> types.set(at, type));
        }
    }

    private void collect(JsonNode type, Consumer<JsonNode> replace) {
        slots.add(new Slot(type, replace));
        if (type instanceof ArrayNode union) {
            collectAll(union);
        } else if (type instanceof ObjectNode object) {
            objects.add(object);
            for (String key : List.of("items", "values")) {
                if (object.has(key)) {
                    collect(object.get(key), inner -> object.set(key, inner));
                }
            }
            for (JsonNode field : object.path("fields")) {
                objects.add((ObjectNode) field);
                collect(field.get("type"), inner -> ((ObjectNode) field).set("type", inner));
            }
        }
    }

    private void change(Slot slot) {
        JsonNode type = slot.type();
        if (type instanceof ObjectNode named && named.has("name") && random.nextInt(8) > 0) {
            changeNamed(named);
        } else if (type instanceof ArrayNode union && !union.isEmpty()) {
            switch (random.nextInt(3)) {
                case 0 -> union.remove(random.nextInt(union.size()));
                case 1 -> union.insert(0, generator.pick(Generator.PRIMITIVES));
                default -> slot.replace().accept(union.get(random.nextInt(union.size())));
            }
        } else {
            slot.replace().accept(switch (random.nextInt(4)) {
                case 0 -> JsonNodeFactory.instance.arrayNode().add("null").add(type);
                case 1 -> generator.type("", 1);
                default -> new TextNode(generator.pick(Generator.PRIMITIVES));
            });
        }
    }

    private void changeNamed(ObjectNode type) {
        String name = type.get("name").asText();
        if (random.nextInt(4) == 0) {
            type.put("name", random.nextInt(4) == 0 ? "moved." + name.replaceAll(".*\\.", "") : name + "x");
            if (random.nextBoolean()) {
                type.putArray("aliases").add(random.nextInt(4) == 0 ? "elsewhere." + name : name);
            }
        } else if (type.has("size")) {
            type.put("size", random.nextInt(4));
        } else if (type.get("symbols") instanceof ArrayNode symbols) {
            switch (random.nextInt(3)) {
                case 0 -> symbols.remove(symbols.size() - 1);
                case 1 -> symbols.insert(0, "S" + symbols.size());
                default -> type.put("default", "A");
            }
        } else {
            changeFields((ArrayNode) type.get("fields"));
        }
    }

    private void changeFields(ArrayNode fields) {
        int at = random.nextInt(fields.size() + 1);
        if (!(fields.get(at) instanceof ObjectNode field)) {
            fields.insert(random.nextInt(at + 1), generator.field("new" + at, "", 1));
            return;
        }
        String name = field.get("name").asText();
        switch (random.nextInt(6)) {
            case 0 -> fields.remove(at);
            case 1 -> fields.add(fields.remove(at));
            case 2 -> field.put("name", name + "x");
            case 3 -> field.put("name", name + "x").putArray("aliases").add(name);
            case 4 -> field.putArray("aliases").add("f" + random.nextInt(3));
            default -> field.set("default", generator.value());
        }
    }

    private void damage(ObjectNode object) {
        List<String> keys = KEYS.stream().filter(key -> object.has(key) || random.nextInt(6) == 0).toList();
        String key = generator.pick(keys);
        switch (random.nextInt(6)) {
            case 0 -> object.remove(key);
            case 1 -> defineAgain(object);
            default -> object.set(key, ODDITIES.get(random.nextInt(ODDITIES.size())));
        }
    }

    /** Repeats a field under another name. An enum or fixed in it is thus defined twice, at times differently. */
    private void defineAgain(ObjectNode record) {
        for (JsonNode field : record.path("fields")) {
            if (field.get("type").has("symbols") || field.get("type").has("size")) {
                ObjectNode again = ((ObjectNode) field).deepCopy().put("name", "again");
                if (random.nextBoolean()) {
                    changeNamed((ObjectNode) again.get("type"));
                }
                ((ArrayNode) record.get("fields")).add(again);
                return;
            }
        }
    }
}
