-- The tables that do not grow with the number of products, and the words that products are made of.

SET timestamp = UNIX_TIMESTAMP('2024-01-01');  -- dates every default updated_at

INSERT INTO country (code, name) VALUES
    ('CN', 'China'), ('DE', 'Germany'), ('IT', 'Italy'), ('JP', 'Japan'), ('KR', 'South Korea'),
    ('SE', 'Sweden'), ('US', 'United States');

INSERT INTO currency (code, symbol, per_euro) VALUES ('EUR', '€', 1), ('USD', '$', 1.08), ('CNY', '¥', 7.8);

INSERT INTO brand (id, name, country_code)
SELECT
    n,
    CONCAT(
        ELT(1 + n % 20, 'Alder', 'Birch', 'Cedar', 'Dune', 'Ember', 'Fern', 'Glen', 'Hazel', 'Iris', 'Juniper',
            'Kelp', 'Larch', 'Moss', 'Nettle', 'Opal', 'Pine', 'Quartz', 'Reed', 'Slate', 'Thistle'),
        ELT(1 + (n - 1) DIV 20, 'brook', 'craft', 'field', 'forge', 'haven', 'line', 'mark', 'peak', 'vale', 'works')
    ),
    ELT(1 + n % 8, 'CN', 'DE', 'IT', 'JP', 'KR', 'SE', 'US')  -- the eighth is NULL
FROM number WHERE n <= 200;

INSERT INTO tax_class (id, name, percent) VALUES (1, 'standard', 19), (2, 'reduced', 5.5), (3, 'exempt', 0);

CREATE TEMPORARY TABLE section (
    id INT PRIMARY KEY, parent_id INT, en VARCHAR(40), de VARCHAR(40), zh VARCHAR(40)
) CHARSET utf8mb4;
INSERT INTO section VALUES
    (1, NULL, 'Kitchen', 'Küche', '厨房'),
    (2, NULL, 'Electronics', 'Elektronik', '电子产品'),
    (3, NULL, 'Home', 'Haushalt', '家居'),
    (4, 1, 'Breakfast', 'Frühstück', '早餐'),
    (5, 1, 'Cooking', 'Kochen', '烹饪'),
    (6, 2, 'Audio', 'Audio', '音频'),
    (7, 2, 'Office', 'Büro', '办公'),
    (8, 2, 'Photo', 'Foto', '摄影'),
    (9, 3, 'Cleaning', 'Reinigung', '清洁'),
    (10, 3, 'Comfort', 'Wohnkomfort', '舒适生活'),
    (11, 3, 'Tools', 'Werkzeug', '工具'),
    (12, NULL, 'Gifts', 'Geschenke', '礼品'),
    (13, NULL, 'Outlet', 'Restposten', '特卖');

INSERT INTO category (id, parent_id, slug) SELECT id, parent_id, LOWER(en) FROM section;

INSERT INTO category_translation (category_id, locale, name)
SELECT id, ELT(n, 'en', 'de', 'zh'), ELT(n, en, de, zh) FROM section JOIN number ON n <= 3;

INSERT INTO attribute (id, name, unit) VALUES
    (1, 'power', 'W'), (2, 'warranty', 'months'), (3, 'cable length', 'cm'), (4, 'noise', 'dB'),
    (5, 'battery life', 'h'), (6, 'programmes', NULL), (7, 'recycled content', '%');

INSERT INTO option_value (id, name, label) VALUES
    (1, 'colour', 'black'), (2, 'colour', 'white'), (3, 'colour', 'red'), (4, 'colour', 'blue'),
    (5, 'colour', 'green'), (6, 'colour', 'silver'), (7, 'colour', 'copper'),
    (8, 'size', 'small'), (9, 'size', 'medium'), (10, 'size', 'large');

INSERT INTO warehouse (id, city) VALUES
    (1, 'Rotterdam'), (2, 'Leipzig'), (3, 'Shenzhen'), (4, 'Chicago'), (5, 'Malmö');

INSERT INTO tag (id, name) VALUES
    (1, 'bestseller'), (2, 'new'), (3, 'eco'), (4, 'award winner'), (5, 'refurbished'), (6, 'limited edition'),
    (7, 'free shipping'), (8, 'bundle'), (9, 'repairable'), (10, 'family'), (11, 'student');

INSERT INTO supplier (id, name)
SELECT n, CONCAT_WS(
    ' ',
    ELT(1 + n % 7, 'Northern', 'Harbour', 'Summit', 'Riverside', 'Meridian', 'Lakeland', 'Crossroads'),
    ELT(1 + n % 5, 'Trading', 'Wholesale', 'Imports', 'Supply', 'Logistics')
)
FROM number WHERE n <= 35;

INSERT INTO customer (id, nickname) SELECT n, CONCAT('shopper', n) FROM number WHERE n <= 2000;

CREATE TEMPORARY TABLE noun (
    id INT PRIMARY KEY, category_id INT, en VARCHAR(40), de VARCHAR(40), zh VARCHAR(40)
) CHARSET utf8mb4;
INSERT INTO noun VALUES
    (0, 4, 'Kettle', 'Wasserkocher', '水壶'),
    (1, 4, 'Toaster', 'Toaster', '烤面包机'),
    (2, 4, 'Coffee Grinder', 'Kaffeemühle', '咖啡研磨机'),
    (3, 4, 'Juicer', 'Entsafter', '榨汁机'),
    (4, 5, 'Blender', 'Standmixer', '搅拌机'),
    (5, 5, 'Rice Cooker', 'Reiskocher', '电饭煲'),
    (6, 5, 'Scale', 'Waage', '电子秤'),
    (7, 6, 'Speaker', 'Lautsprecher', '音箱'),
    (8, 6, 'Headphones', 'Kopfhörer', '耳机'),
    (9, 6, 'Microphone', 'Mikrofon', '麦克风'),
    (10, 6, 'Radio', 'Radio', '收音机'),
    (11, 7, 'Keyboard', 'Tastatur', '键盘'),
    (12, 7, 'Printer', 'Drucker', '打印机'),
    (13, 7, 'Charger', 'Ladegerät', '充电器'),
    (14, 8, 'Camera', 'Kamera', '相机'),
    (15, 8, 'Projector', 'Beamer', '投影仪'),
    (16, 9, 'Vacuum Cleaner', 'Staubsauger', '吸尘器'),
    (17, 9, 'Steam Iron', 'Dampfbügeleisen', '蒸汽熨斗'),
    (18, 10, 'Lamp', 'Lampe', '台灯'),
    (19, 10, 'Fan', 'Ventilator', '风扇'),
    (20, 10, 'Heater', 'Heizgerät', '取暖器'),
    (21, 11, 'Drill', 'Bohrmaschine', '电钻'),
    (22, 11, 'Sander', 'Schleifgerät', '砂光机');

CREATE TEMPORARY TABLE adjective (
    id INT PRIMARY KEY, en VARCHAR(40), de VARCHAR(40), zh VARCHAR(40), claim VARCHAR(80)
) CHARSET utf8mb4;
INSERT INTO adjective VALUES
    (0, 'Wireless', 'kabellos', '无线', 'needs no cable'),
    (1, 'Compact', 'kompakt', '紧凑型', 'fits on any shelf'),
    (2, 'Portable', 'tragbar', '便携式', 'goes wherever you go'),
    (3, 'Smart', 'vernetzt', '智能', 'takes orders from your phone'),
    (4, 'Quiet', 'leise', '静音', 'lets the house sleep'),
    (5, 'Classic', 'klassisch', '经典', 'never goes out of style'),
    (6, 'Professional', 'professionell', '专业', 'works all day'),
    (7, 'Digital', 'digital', '数字', 'shows every setting on its display'),
    (8, 'Rugged', 'robust', '耐用', 'survives a fall'),
    (9, 'Lightweight', 'leicht', '轻便', 'weighs next to nothing'),
    (10, 'Efficient', 'sparsam', '节能', 'uses little power');

-- Working tables of catalogue_fill.sql.
CREATE TEMPORARY TABLE slot (n INT PRIMARY KEY);
INSERT INTO slot VALUES (1), (2), (3), (4);
CREATE TEMPORARY TABLE batch (id INT PRIMARY KEY, noun_id INT, adjective_id INT, model INT, touched DATETIME);
