-- Every table has an indexed updated_at, and every join column an index: that is what keeps a sync cheap.

DROP TABLE IF EXISTS
    country, currency, brand, tax_class, category, category_translation, attribute, option_value,
    warehouse, tag, supplier, customer, product, product_translation, product_category, product_attribute,
    product_tag, product_supplier, promotion, image, review, variant, variant_option, price, stock;

CREATE TABLE country (
    code CHAR(2) NOT NULL PRIMARY KEY,
    name VARCHAR(60) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE currency (
    code CHAR(3) NOT NULL PRIMARY KEY,
    symbol VARCHAR(4) NOT NULL,
    per_euro DECIMAL(8, 4) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE brand (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(80) NOT NULL,
    country_code CHAR(2),
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (country_code),
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE tax_class (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(40) NOT NULL,
    percent DECIMAL(4, 2) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE category (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    parent_id INT,
    slug VARCHAR(60) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (parent_id),
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE category_translation (
    category_id INT NOT NULL,
    locale CHAR(2) NOT NULL,
    name VARCHAR(80) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (category_id, locale),
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE attribute (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(40) NOT NULL,
    unit VARCHAR(10),
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE option_value (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(40) NOT NULL,
    label VARCHAR(40) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE warehouse (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    city VARCHAR(60) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE tag (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(40) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE supplier (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(80) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE customer (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    nickname VARCHAR(40) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE product (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    sku VARCHAR(20) NOT NULL,
    name VARCHAR(120) NOT NULL,
    description TEXT,
    status ENUM('active', 'hidden') NOT NULL DEFAULT 'active',
    energy_class ENUM('A', 'B', 'C', 'D', 'E'),
    channels SET('web', 'app', 'store') NOT NULL DEFAULT 'web',
    list_price DECIMAL(10, 2) NOT NULL,
    weight_g INT,
    dimensions JSON,
    released_on DATE,
    brand_id INT,
    tax_class_id INT NOT NULL DEFAULT 1,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (brand_id),
    KEY (tax_class_id),
    KEY (updated_at)
) CHARSET utf8mb4;

CREATE TABLE product_translation (
    product_id INT NOT NULL,
    locale CHAR(2) NOT NULL,
    name VARCHAR(120) NOT NULL,
    tagline VARCHAR(200),
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (product_id, locale),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE product_category (
    product_id INT NOT NULL,
    category_id INT NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (product_id, category_id),
    KEY (category_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE product_attribute (
    product_id INT NOT NULL,
    attribute_id INT NOT NULL,
    amount INT NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (product_id, attribute_id),
    KEY (attribute_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE product_tag (
    product_id INT NOT NULL,
    tag_id INT NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (product_id, tag_id),
    KEY (tag_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE product_supplier (
    product_id INT NOT NULL,
    supplier_id INT NOT NULL,
    lead_days SMALLINT,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (product_id, supplier_id),
    KEY (supplier_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE promotion (
    product_id INT NOT NULL PRIMARY KEY,
    percent_off TINYINT NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE image (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    product_id INT NOT NULL,
    position TINYINT NOT NULL,
    url VARCHAR(200) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (product_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE review (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    product_id INT NOT NULL,
    customer_id INT,
    stars TINYINT NOT NULL,
    body TEXT,
    verified BIT(1) NOT NULL DEFAULT b'0',
    posted_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (product_id, stars, updated_at),
    KEY (customer_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE variant (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    product_id INT NOT NULL,
    sku VARCHAR(24) NOT NULL,
    barcode CHAR(13),
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    KEY (product_id),
    KEY (updated_at),
    FOREIGN KEY (product_id) REFERENCES product (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE variant_option (
    variant_id INT NOT NULL,
    option_value_id INT NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (variant_id, option_value_id),
    KEY (option_value_id),
    KEY (updated_at),
    FOREIGN KEY (variant_id) REFERENCES variant (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE price (
    variant_id INT NOT NULL,
    currency_code CHAR(3) NOT NULL,
    amount DECIMAL(10, 2) NOT NULL,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (variant_id, currency_code),
    KEY (currency_code),
    KEY (updated_at),
    FOREIGN KEY (variant_id) REFERENCES variant (id) ON DELETE CASCADE
) CHARSET utf8mb4;

CREATE TABLE stock (
    variant_id INT NOT NULL,
    warehouse_id INT NOT NULL,
    quantity INT NOT NULL,
    reserved INT NOT NULL DEFAULT 0,
    updated_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    PRIMARY KEY (variant_id, warehouse_id),
    KEY (warehouse_id),
    KEY (updated_at),
    FOREIGN KEY (variant_id) REFERENCES variant (id) ON DELETE CASCADE
) CHARSET utf8mb4;
